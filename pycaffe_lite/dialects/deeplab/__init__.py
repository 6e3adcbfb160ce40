"""DeepLab: TheLegendAli/DeepLab-Context. PSPNet took over its data layer and its scores."""
