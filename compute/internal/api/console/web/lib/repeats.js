// One gesture does one thing. This holds for every button and form, also one that has just appeared under the pointer.

/** Drops the later clicks of a double click on a button, and the repeats of a held Enter key. */
export function ignoreRepeats() {
  /** @param {Event} event */
  function drop(event) {
    event.preventDefault();
    event.stopImmediatePropagation();
  }
  addEventListener('click', (event) => {
    if (event.detail > 1 && event.target instanceof Element && event.target.closest('button')) drop(event);
  }, { capture: true });
  addEventListener('keydown', (event) => {
    const breaksLine = event.target instanceof HTMLTextAreaElement && !event.ctrlKey && !event.metaKey;
    if (event.repeat && event.key === 'Enter' && !breaksLine) drop(event);
  }, { capture: true });
}

/** Returns act, made to do nothing until the promise of its last call has settled. @param {() => unknown} act */
export function oneAtATime(act) {
  let busy = false;
  return async () => {
    if (busy) return;
    busy = true;
    try {
      await act();
    } finally {
      busy = false;
    }
  };
}
