// What the report and the live page both draw. Whatever comes from the data is set as text, never parsed as markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children.filter(Boolean));
  return node;
}

export function clock(seconds, decimals = 1) {
  const total = Number(Math.abs(seconds).toFixed(decimals));
  const [hours, minutes] = [Math.floor(total / 3600), Math.floor(total / 60) % 60];
  const rest = (total % 60).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return `${seconds < 0 ? "-" : ""}${hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes}:${rest}`;
}

export const range = ([start, end]) => `${clock(start)}–${clock(end)}`;
export const percent = (fraction) => `${100 * Math.min(1, Math.max(0, fraction))}%`;
export const scored = (score) => score.toFixed(3).replace("-0.000", "0.000");
export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
export const badge = (colour, words) => element("span", `verdict ${colour}`, words);

/** Lanes above one time axis, from 0 to `length` seconds. */
export class Timeline {
  constructor(length) {
    this.length = length;
    this.node = element("div", "lanes");
  }

  lane(label, className, ...children) {
    const track = element("div", `track ${className}`, ...children);
    track.onmousemove = (event) => (track.title = clock(this.timeAt(event)));
    this.node.append(element("div", "label", label), track);
    return track;
  }

  /** The model's score through a clip of `duration` seconds. */
  scoreLane({ peak, values }, duration, ...children) {
    return this.lane(`Score\nbest ${scored(peak)}`, "model tall", ...children, this.area(values, duration));
  }

  handsLane({ share, values }, duration) {
    return this.lane(`Hands ${Math.round(100 * share)}%`, "hands", this.area(values, duration));
  }

  bar([start, end], className = "bar") {
    const node = element("div", className);
    node.style.left = percent(start / this.length);
    node.style.width = percent((end - Math.max(0, start)) / this.length);
    return node;
  }

  area(packed, duration) {
    const values = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
    const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
    svg.setAttribute("viewBox", `0 0 ${values.length} 255`);
    svg.setAttribute("preserveAspectRatio", "none");
    svg.style.width = percent(duration / this.length);
    path.setAttribute("d", `M0 255${Array.from(values, (value) => `V${255 - value}h1`).join("")}V255z`);
    svg.append(path);
    return svg;
  }

  /** The time under the pointer, for an event on a lane. */
  timeAt({ currentTarget, clientX }) {
    const box = currentTarget.getBoundingClientRect();
    return ((clientX - box.left) / box.width) * this.length;
  }

  /** Adds the axis, on which 0 is named `origin`, and returns the whole drawing. */
  finish(origin = 0) {
    const steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200];
    const step = steps.find((seconds) => this.length / seconds <= 10) ?? this.length / 8;
    const axis = element("div", "axis");
    for (let time = step * Math.ceil(origin / step); time - origin <= 0.96 * this.length; time += step) {
      axis.appendChild(element("span", "", clock(time, 0))).style.left = percent((time - origin) / this.length);
    }
    this.node.append(element("div", ""), axis);
    return this.node;
  }
}
