"""YOLO: eric612/MobileNet-YOLO, and what other ports of Darknet add."""
