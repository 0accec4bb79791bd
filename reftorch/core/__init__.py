"""Tensors: their devices, storage, views, writes and recorded history."""
