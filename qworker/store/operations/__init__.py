"""One typed request for each verb, in a module for each subject. `request.py` explains them."""
