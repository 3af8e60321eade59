// Lists all that keeps the dashboard's names and banners from being read, by measuring their boxes.
(() => {
  const NAMES = "h1, #state, #caveat, #about, #notices > p, #notices bdi, .name bdi, #jobs b, #jobs bdi, #jobs .pill, " +
    "#tiles dd, .stroke bdi, .node text, .options bdi, .sheet .label:first-child bdi, .ytick text, #events span";
  const width = document.documentElement.clientWidth;
  const faults = document.documentElement.scrollWidth > width ? ["the page scrolls sideways"] : [];
  const visible = (selector) => [...document.querySelectorAll(selector)].filter((node) => node.checkVisibility() && node.textContent.trim());

  for (const banner of visible("#notices > *")) {
    const box = banner.getBoundingClientRect();
    if (box.width < 0.9 * width) faults.push(`#${banner.id} is ${box.width} px wide`);
    if (box.top + scrollY > innerHeight) faults.push(`#${banner.id} is below the first screen`);
  }
  for (const table of visible("#sites .scroll, #model .scroll")) {
    if (table.scrollWidth > table.clientWidth + 1) faults.push(`#${table.parentNode.id} scrolls sideways`);
  }
  for (const node of visible(NAMES)) {
    const range = document.createRange();
    range.selectNodeContents(node);
    const text = range.getBoundingClientRect();
    const fault = (what) => faults.push(`"${node.textContent}" ${what}`);
    if (node.textContent.includes("…")) fault("is shortened");
    if (text.width < Math.min(40, 2.5 * node.textContent.trim().length)) fault(`is ${text.width} px wide`);
    if (text.height < 8) fault(`is ${text.height} px high`);
    if (text.left < 0 || text.right > width) fault("is off the page");
    let scrolls = false;
    for (let frame = node; frame !== document.body; frame = frame.parentNode) {
      const { overflowX, overflowY } = getComputedStyle(frame);
      const box = frame.getBoundingClientRect();
      scrolls ||= overflowY === "auto";
      if (overflowX !== "visible" && (text.left < box.left - 1 || text.right > box.right + 1)) fault("is cut at the side");
      if (overflowY !== "visible" && !scrolls && (text.top < box.top - 1 || text.bottom > box.bottom + 1)) fault("is cut above or below");
    }
  }
  return faults;
})()
