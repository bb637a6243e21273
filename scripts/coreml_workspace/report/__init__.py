"""Terminal, Markdown and HTML, each rendered from results.json alone."""
