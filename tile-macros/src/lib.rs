//! Syntax: turns kernel signatures into launchers and stages scalar code.
