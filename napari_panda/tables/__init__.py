"""Users' CSV and Excel tables, as they really save them."""
