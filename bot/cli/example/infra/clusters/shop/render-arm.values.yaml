# Image rendering, on Graviton.
name: render-arm
architecture: arm64
families:
  - m7g
taints:
  - {key: arch, value: arm64, effect: NoSchedule}
cpuLimit: 200
