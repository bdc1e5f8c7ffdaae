"""The generalized lasso, by the method that suits the shape of D and of the Hessian."""
