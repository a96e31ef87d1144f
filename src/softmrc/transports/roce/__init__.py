"""RoCEv2 in the simulator: go-back-N, DCQCN and PFC."""
