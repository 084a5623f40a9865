// Package lint has only tests, which hold the source to the project's own rules: what
// each package may import, how statements are written, and how messages name options.
package lint
