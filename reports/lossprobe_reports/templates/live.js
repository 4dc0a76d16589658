// Keeps the dashboard up to date in place. A reload would drop focus, selection and open details.

const PAUSE_MS = 2000;
const PATIENCE_MS = 10000;

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true);
}

function isAlike(shown, fresh) {
  return shown.nodeName === fresh.nodeName && (shown.id ?? "") === (fresh.id ?? "");
}

function update(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.data !== fresh.data && !isSelected(shown)) shown.data = fresh.data;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  // Those that are gone go first, so that no node that stays has to move.
  const wanted = [...fresh.childNodes].filter((node) => node.id || !isSpacing(node, fresh));
  const ids = new Set(wanted.map((node) => node.id));
  for (const node of [...shown.childNodes]) {
    if (node.id ? !ids.has(node.id) : isSpacing(node, shown)) node.remove();
  }
  let next = shown.firstChild;
  for (const node of wanted) {
    const known = node.id ? [...shown.children].find((child) => child.id === node.id) : next;
    if (known && isAlike(known, node)) {
      if (known === next) next = next.nextSibling;
      else shown.insertBefore(known, next);
      update(known, node);
    } else {
      shown.insertBefore(node, next);
    }
  }
  while (next) {
    const spare = next;
    next = next.nextSibling;
    spare.remove();
  }
}

// The line breaks between rows and sections, which would pair up wrongly as those come and go.
function isSpacing(node, parent) {
  return node.nodeType === Node.TEXT_NODE && !node.data.trim() && parent.matches("main, tbody");
}

async function refresh() {
  const lost = document.getElementById("lost");
  try {
    const response = await fetch("/", { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    update(document.querySelector("main"), page.querySelector("main"));
    document.title = page.title;
    lost.hidden = true;
  } catch {
    lost.hidden = false;
  }
  setTimeout(refresh, PAUSE_MS);
}

setTimeout(refresh, PAUSE_MS);
