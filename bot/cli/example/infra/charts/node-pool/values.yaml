name: default
architecture: amd64
capacityTypes: [on-demand]
families: [m6i]
taints: []
cpuLimit: 100
consolidateAfter: 1m
