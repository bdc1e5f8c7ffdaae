"""How rows of data reach a solver: columns, designs, blocks of rows and their moments."""
