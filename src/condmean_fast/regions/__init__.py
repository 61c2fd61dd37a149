"""From held-out residuals, or from a model, to intervals and regions."""
