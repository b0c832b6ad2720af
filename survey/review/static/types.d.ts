/** What the server sends. views.py builds it. */

/** Left, top, right and bottom. */
export type Rect = [number, number, number, number];
export type Point = [number, number];
export type Kind = "match" | "new" | "unusable";

/** Addresses. `original` answers with nothing when the photo's file is gone. */
export interface Picture {
  stored: string;
  original?: string;
  thumbnail: string;
}

export interface Setup {
  title: string;
  reviewer: string;
  /** Whether a decision reaches a catalog, and not only the journal. */
  enrols: boolean;
  /** The part of the head frame that a head's picture shows, and the part to look at first. */
  window: Rect;
  passport: Rect;
  /** None where a reviewer cannot place them. */
  keypoints: string[];
}

/** An encounter in the list. */
export interface Row {
  number: number;
  version: number;
  time: string;
  photos: string[];
  kind: Kind | null;
  individual: string | null;
  guess: string | null;
  likely_new: boolean;
  watched: boolean;
  /** On the chart. */
  spot: Point | null;
  thumbnail: string;
}

export interface Listing {
  revision: number;
  encounters: Row[];
  failed: { photo: string; message: string }[];
  chart: { size: Point; track: Point[]; across_km: number } | null;
}

export interface Photo {
  id: number;
  name: string;
  time: string;
}

export interface WholePhoto extends Photo {
  size: Point;
  picture: Picture;
  animals: { sighting: number; encounter: number; box: Rect }[];
}

export interface Frame {
  id: number;
  photo: Photo;
  picture: Picture;
  quality: string;
  pose: Point[];
}

export interface Whale {
  name: string;
  facts: string;
  photos: { picture: Picture; date: string; place: string }[];
  probability?: number | null;
}

export interface Decision {
  kind: Kind;
  whale: Whale | null;
  author: string;
  time: string;
}

export interface Encounter {
  number: number;
  version: number;
  position: string;
  watched: string[];
  frames: Frame[];
  /** The id of the frame to show first. */
  shown: number;
  candidates: Whale[];
  unknown_probability: number | null;
  likely_new: boolean;
  decision: Decision | null;
}

export interface Search {
  exact: Whale | null;
  near: Whale[];
  containing: Whale[];
}

/** The reply to a change: its key for undoing, and the encounter to look at. */
export interface Done {
  act: number;
  encounter: number | null;
  /** What the catalog could not take of it. */
  problems: string[];
}
