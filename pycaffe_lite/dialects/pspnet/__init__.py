"""PSPNet, which has DeepLab's Interp: hszhao/PSPNet."""
