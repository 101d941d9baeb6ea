// Describes the page as a reader gets it, for the tests to judge.
(() => {
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((e) => e.checkVisibility())
  const centre = (e) => { const box = e.getBoundingClientRect(); return box.left + box.width / 2 }

  // Painting lets the browser parse the colours and blend the translucent ones.
  const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true })
  const luminance = (colours) => {
    for (const colour of colours) {
      canvas.fillStyle = colour
      canvas.fillRect(0, 0, 1, 1)
    }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((v) => v / 255)
      .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4))
    return 0.2126 * r + 0.7152 * g + 0.0722 * b
  }
  const behind = (e) => (e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : ['white'])
  const contrast = (e) => {
    const ink = getComputedStyle(e)[e instanceof SVGElement ? 'fill' : 'color']
    const [a, b] = [luminance(behind(e)) + 0.05, luminance([...behind(e), ink]) + 0.05]
    return Math.max(a / b, b / a)
  }
  const hasText = (e) => [...e.childNodes].some((n) => n.nodeType === Node.TEXT_NODE && n.data.trim())

  return {
    text: document.body.innerText,
    dark: luminance(behind(document.body)) < 0.5,
    faint: shown('body *').filter((e) => hasText(e) && contrast(e) < 4.5).map((e) => e.textContent),
    tooWide: [document.documentElement, ...shown('.card')].filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.innerText.slice(0, 40)),
    foreign: [...document.querySelectorAll('script, iframe, [onerror], [href]:not([href^="#"], [href^="data:"]), [src]:not([src^="data:"])')]
      .map((e) => e.outerHTML),
    images: shown('img').map((e) => e.naturalWidth),
    plots: shown('svg[role=img]').map((svg) => {
      const range = svg.querySelector('.range').getBoundingClientRect()
      return { dots: [...svg.querySelectorAll('circle')].map(centre), rings: [...svg.querySelectorAll('ellipse')].map(centre), median: centre(svg.querySelector('.median')), from: range.left, to: range.right }
    }),
  }
})()
