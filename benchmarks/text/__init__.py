"""Tokenizers, and a sentence encoder that holds one."""
