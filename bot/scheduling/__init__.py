"""May this pod run on this node? Also the instance catalogue and node sizes."""
