"""A form writes the values of one annotation as JSON's own types, and reads them back."""
