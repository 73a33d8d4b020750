// The `html` template tag. It creates elements, never HTML strings, so interpolated text is never parsed as markup.

import htm from "htm";
import { h } from "preact";

export const html = htm.bind(h);

/** Join the truthy `names` into a value for the `class` attribute. */
export const joinClasses = (...names) => names.filter(Boolean).join(" ");
