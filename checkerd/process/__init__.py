"""Starting, capturing, limiting and ending processes; locks; run folders. Standard library only."""
