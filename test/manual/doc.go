// Package manual holds the Markdown pages to the product: their policies load, their commands exist and run, and their links lead somewhere.
package manual
