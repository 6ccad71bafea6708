"""Linear dynamics: their step, their families, and how random ones are drawn and screened."""
