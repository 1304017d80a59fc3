"""`divsvc serve`: published lists and live requests over HTTP. It can only read."""
