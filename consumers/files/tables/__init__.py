"""Tables of any format and layout: finding their columns, and reading their cells.

A table is read in these steps:

1. `formats` opens it, and `header` finds its header among any title rows.
2. `columns` and `time_columns` decide from the first rows, the table's sample, what each column holds.
3. `cells` drops the rows of each batch that are not data.
4. `conventions` turns the text into numbers and stamps.
5. `layouts` makes a row for each value.

`reader.TableReader` runs steps 2 to 5. Throughout, a column's "place" is its position, counted from 0.
"""
