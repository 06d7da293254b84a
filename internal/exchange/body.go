package exchange

// Body is a request's body as far as the stages have read it.
type Body struct{}
