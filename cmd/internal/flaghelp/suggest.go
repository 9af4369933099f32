package flaghelp

import "strings"

// Suggest returns a remark that names the choice nearest to a mistyped word, or nothing if none is near.
func Suggest(word string, choices []string) string {
	letters := len(strings.TrimLeft(word, "-"))
	remark, least := "", min(letters/2, 2)+1
	for _, choice := range choices {
		d := distance(word, choice)
		if letters > 2 && strings.HasPrefix(choice, word) {
			d = 1
		}
		if d < least {
			remark, least = " (did you mean "+choice+"?)", d
		}
	}
	return remark
}

// distance counts the bytes to add, remove or change that turn a into b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
