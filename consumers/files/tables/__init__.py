"""Tables of any format and layout: finding their columns, and reading their cells."""
