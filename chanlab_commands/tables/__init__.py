"""The tables of `reproduce`. Each has `table(study, cells_folder)`."""
