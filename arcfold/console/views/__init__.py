"""The data of each page. `/api/` gives it as it is, and a template renders it."""
