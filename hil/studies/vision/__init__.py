"""The beam paper's network and figures."""
