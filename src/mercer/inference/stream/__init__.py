"""Sequential maximum entropy discrimination (Hou and Hero, 2018), and what real streams need."""
