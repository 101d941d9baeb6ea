package secrets

import (
	"bytes"
	"iter"
)

// A format is an issuer's token: a prefix, then a body of a known length.
type format struct {
	kind     Kind
	prefix   string
	body     alphabet
	min, max int
}

const (
	shortestToken = 20 // an AWS key id, prefix included
	long          = 1024
)

// The first format that fits decides, so "sk-" follows its longer relatives.
var formats = []format{
	{"AWS access key", "AKIA", upper | digit, 16, 16},
	{"AWS access key", "ASIA", upper | digit, 16, 16},
	{"Google API key", "AIzaSy", word, 33, 33},
	{"Google OAuth secret", "GOCSPX-", word, 28, 28},
	{"DigitalOcean token", "dop_v1_", hexa, 64, 64},
	{"Tailscale key", "tskey-", word, 30, long},
	{"E2B key", "e2b_", hexa, 40, 40},

	{"GitHub token", "ghp_", alnum, 36, 255},
	{"GitHub token", "gho_", alnum, 36, 255},
	{"GitHub token", "ghu_", alnum, 36, 255},
	{"GitHub token", "ghs_", alnum, 36, 255},
	{"GitHub token", "ghr_", alnum, 36, 255},
	{"GitHub token", "github_pat_", word, 60, 255},
	{"GitLab token", "glpat-", word, 20, long},
	{"GitLab token", "gldt-", word, 20, long},
	{"GitLab token", "glrt-", word, 20, long},
	{"npm token", "npm_", alnum, 36, 36},
	{"PyPI token", "pypi-AgE", word, 50, long},
	{"Docker Hub token", "dckr_pat_", word, 27, 64},

	{"Anthropic key", "sk-ant-", word, 32, long},
	{"OpenAI key", "sk-proj-", word, 32, long},
	{"OpenAI key", "sk-svcacct-", word, 32, long},
	{"OpenAI key", "sk-admin-", word, 32, long},
	{"OpenRouter key", "sk-or-v1-", hexa, 64, 64},
	{"OpenAI-style key", "sk-", alnum, 32, 64},
	{"Hugging Face token", "hf_", alnum, 34, 40},
	{"Groq key", "gsk_", alnum, 52, 52},
	{"xAI key", "xai-", alnum, 80, 80},
	{"Replicate token", "r8_", alnum, 37, 37},
	{"Perplexity key", "pplx-", alnum, 48, 48},

	{"Slack token", "xoxb-", word, 40, long},
	{"Slack token", "xoxp-", word, 40, long},
	{"Stripe key", "sk_live_", alnum, 24, 255},
	{"Stripe key", "rk_live_", alnum, 24, 255},
	{"age key", "AGE-SECRET-KEY-1", upper | digit, 58, 58},
}

// tokens finds the formats above, and the two cloud keys that have no prefix
// and are known by the name in front of them.
func tokens(text []byte) iter.Seq[match] {
	return func(yield func(match) bool) {
		for start, end := range longWords(text) {
			m, ok := token(text, start)
			if !ok {
				m, ok = awsSecret(text, start, end)
			}
			if ok && !yield(m) {
				return
			}
		}
		const azure = "AccountKey="
		for at := range occurrences(text, azure) {
			at += len(azure)
			if key := base64ed.span(text[at:]); len(key) == 88 && !madeUp(key) && !yield(match{at, "Azure storage key", key}) {
				return
			}
		}
	}
}

// longWords yields the bounds of each word that is long enough to be a token.
// It tries a candidate's last byte first, and so never reads most of the text.
func longWords(text []byte) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		table := classes()
		for start := 0; start+shortestToken <= len(text); {
			i := start + shortestToken - 1
			for i >= start && table[text[i]]&word != 0 {
				i--
			}
			if i < start {
				i = start + len(word.span(text[start:]))
				if !yield(start, i) {
					return
				}
			}
			start = i + 1
		}
	}
}

func token(text []byte, at int) (match, bool) {
	// After \n in a string or %3D in a URL, the word starts inside the escape.
	if at > 0 && text[at-1] == '%' {
		at += 2
	} else if at > 0 && text[at-1] == '\\' {
		at++
	}
	rest := text[at:]
	for i := range formats {
		f := &formats[i]
		if rest[0] != f.prefix[0] || !bytes.HasPrefix(rest, []byte(f.prefix)) {
			continue
		}
		body := f.body.span(rest[len(f.prefix):])
		value := rest[:len(f.prefix)+len(body)]
		wholeWord := len(alnum.span(rest[len(value):])) == 0
		if wholeWord && f.min <= len(body) && len(body) <= f.max && !madeUp(body) {
			return match{at, f.kind, value}, true
		}
	}
	return match{}, false
}

func awsSecret(text []byte, start, end int) (match, bool) {
	const name = "secret_access_key"
	if !bytes.EqualFold(text[max(start, end-len(name)):end], []byte(name)) {
		return match{}, false
	}
	rest := bytes.TrimLeft(text[end:], " \t=:\"'")
	key := base64ed.span(rest)
	return match{len(text) - len(rest), "AWS secret key", key}, len(key) == 40 && !madeUp(key)
}
