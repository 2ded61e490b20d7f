"""PRVNet, a partially regularised variational autoencoder for CSI feedback."""
