"""YOLOv12-WCIRS, one component per module. Equation numbers follow the paper (docs/paper.md)."""
