"""Label and annotation keys that Kubernetes, EKS and the autoscalers define."""

HOSTNAME = "kubernetes.io/hostname"
ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
ZONE = "topology.kubernetes.io/zone"
ZONE_ID = "topology.k8s.aws/zone-id"
REGION = "topology.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
NAMESPACE_NAME = "kubernetes.io/metadata.name"

NODE_POOL = "karpenter.sh/nodepool"
PROVISIONER = "karpenter.sh/provisioner-name"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"

NODE_GROUP = "eks.amazonaws.com/nodegroup"
GROUP_CAPACITY_TYPE = "eks.amazonaws.com/capacityType"
COMPUTE_TYPE = "eks.amazonaws.com/compute-type"

# `instance-size` and its siblings live under one of these.
KARPENTER_DOMAIN = "karpenter.k8s.aws"
AUTO_MODE_DOMAIN = "eks.amazonaws.com"

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SAFE_TO_EVICT_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
DAEMON_SET_POD = "cluster-autoscaler.kubernetes.io/daemonset-pod"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
MIRROR_POD = "kubernetes.io/config.mirror"
DELETION_COST = "controller.kubernetes.io/pod-deletion-cost"

EBS_DRIVER = "ebs.csi.aws.com"
EBS_DRIVERS = (EBS_DRIVER, "ebs.csi.eks.amazonaws.com")  # the second is EKS Auto Mode's

# Other spellings that nodes carry, and that Karpenter reads as the standard key.
ALIASES = {
    "beta.kubernetes.io/arch": ARCH,
    "beta.kubernetes.io/os": OS,
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    "topology.ebs.csi.aws.com/zone": ZONE,
}
