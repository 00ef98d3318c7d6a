package stdio

const pathOnly = 0

// pathOf has no answer here, so every file is relayed.
func pathOf(int) string { return "" }
