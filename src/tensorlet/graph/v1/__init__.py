"""Brings version 1 control flow, references and TensorArrays into the form that the rest knows."""
