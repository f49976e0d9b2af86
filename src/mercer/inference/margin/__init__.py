"""Support vector machines and maximum entropy discrimination, on one dual solver."""
