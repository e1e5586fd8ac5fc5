"""Explain the field on a surface by a few smooth wavefronts."""
