dnl What the provider alone needs.
