"""The nets of OpenVINO's Open Model Zoo: openvinotoolkit/open_model_zoo."""
