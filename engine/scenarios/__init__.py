"""Publishing scenarios, and reading their versions back."""
