package metrics

// Estimate is a value with its 95% interval. Low and High are nil when the data give none.
type Estimate struct {
	Value float64  `json:"value"`
	Low   *float64 `json:"low"`
	High  *float64 `json:"high"`
}
