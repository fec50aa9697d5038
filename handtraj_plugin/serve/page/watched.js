// Values that parts of the page watch, so that none has to know the others.

export class Watched {
  #listeners = [];

  constructor(value = null) {
    this.value = value;
  }

  /** Tells nobody of an equal value, so that polling does not redraw what is under the pointer. */
  set(value) {
    if (JSON.stringify(value) === JSON.stringify(this.value)) return;
    this.value = value;
    for (const listener of this.#listeners) listener(this.value);
  }

  watch(listener) {
    this.#listeners.push(listener);
  }
}

export function watchAll(values, listener) {
  for (const value of values) value.watch(listener);
}
