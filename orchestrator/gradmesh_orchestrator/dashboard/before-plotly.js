// As it loads, Plotly adds a style sheet for maps. The page has none, and its policy would refuse the sheet
// with an error. Plotly's other rules go into an element that it adds empty.

const append = document.head.appendChild.bind(document.head);
document.head.appendChild = (node) => (node.localName === "style" && node.textContent ? node : append(node));
