"""The models of bench/models/ in PyTorch, in files of the same names."""

from . import classifiers, experts, image_to_image, llama, lookups, perceptrons, recurrent, transformers, untuned

FAMILIES = [perceptrons, classifiers, image_to_image, recurrent, transformers, llama, experts, lookups, untuned]
DEFINITIONS = {name: definition for family in FAMILIES for name, definition in family.DEFINITIONS.items()}
