"""Pictures of models: `flow` finds what to show, `folding` makes boxes of it, `layout` places them, `svg` draws."""
