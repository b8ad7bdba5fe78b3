// The keyboard's way through the page: Tab goes from list to list, and the arrow keys within one.

/** Makes `item` the only one of `items` that the Tab key stops at. */
function setTabStop(items, item) {
  for (const each of items) each.tabIndex = each === item ? 0 : -1;
}

/** Lets the arrow keys, Home and End move the focus among a list's items, and calls `onMove`. */
function setUpArrowKeys(list, selector, onMove = () => {}) {
  setTabStop(all(selector, list), one(selector, list));
  list.addEventListener("keydown", (event) => {
    const items = all(selector, list);
    const at = items.indexOf(event.target);
    const moves = {
      ArrowUp: at - 1,
      ArrowLeft: at - 1,
      ArrowDown: at + 1,
      ArrowRight: at + 1,
      Home: 0,
      End: items.length - 1,
    };
    if (at < 0 || !(event.key in moves) || event.altKey || event.metaKey) return;
    event.preventDefault();
    const item = items[moves[event.key]];
    if (!item) return;
    item.focus();
    onMove(item);
  });
  list.addEventListener("focusin", (event) => {
    if (event.target.matches(selector)) setTabStop(all(selector, list), event.target);
  });
}

/** Shows `chosen` as pressed, and the other buttons as not pressed. */
function setPressed(buttons, chosen) {
  for (const button of buttons) button.setAttribute("aria-pressed", button === chosen);
}
