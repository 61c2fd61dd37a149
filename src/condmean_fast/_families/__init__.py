"""The kinds of model. Each walks a grid, from moments to predictors."""
