# Made by tools/model_index.py from docs/results.md. No figure here is Ego4D's, and no weights are published.
Collections:
- Name: handtraj
  Paper: Hand Trajectory Fusion for Egocentric Natural Language Query Grounding
Models:
- Name: small_match
  In Collection: handtraj
  Config: configs/small/match.py
  Results:
  - Task: Temporal Grounding
    Dataset: CaptainCook4D
    Metrics:
      R1@0.3: 64.5
      R1@0.5: 51.4
  - Task: Temporal Grounding
    Dataset: GTEA
    Metrics:
      R1@0.3: 54.2
      R1@0.5: 43.5
  - Task: Temporal Grounding
    Dataset: SHREC 2021
    Metrics:
      R1@0.3: 11.5
      R1@0.5: 6.8
- Name: small_groundnlq
  In Collection: handtraj
  Config: configs/small/groundnlq.py
  Results:
  - Task: Temporal Grounding
    Dataset: CaptainCook4D
    Metrics:
      R1@0.3: 14.1
      R1@0.5: 11.3
  - Task: Temporal Grounding
    Dataset: GTEA
    Metrics:
      R1@0.3: 12.9
      R1@0.5: 11.9
  - Task: Temporal Grounding
    Dataset: SHREC 2021
    Metrics:
      R1@0.3: 7.9
      R1@0.5: 3.8
- Name: small_handtraj_match
  In Collection: handtraj
  Config: configs/small/handtraj_match.py
  Results:
  - Task: Temporal Grounding
    Dataset: GTEA
    Metrics:
      R1@0.3: 53.7
      R1@0.5: 41.8
  - Task: Temporal Grounding
    Dataset: SHREC 2021
    Metrics:
      R1@0.3: 95.3
      R1@0.5: 89.5
- Name: small_handtraj_match_shuffled
  In Collection: handtraj
  Config: configs/small/handtraj_match_shuffled.py
  Results:
  - Task: Temporal Grounding
    Dataset: GTEA
    Metrics:
      R1@0.3: 53.7
      R1@0.5: 43.8
  - Task: Temporal Grounding
    Dataset: SHREC 2021
    Metrics:
      R1@0.3: 11.9
      R1@0.5: 6.3
- Name: small_handtraj
  In Collection: handtraj
  Config: configs/small/handtraj.py
  Results:
  - Task: Temporal Grounding
    Dataset: GTEA
    Metrics:
      R1@0.3: 13.2
      R1@0.5: 10.9
  - Task: Temporal Grounding
    Dataset: SHREC 2021
    Metrics:
      R1@0.3: 91.2
      R1@0.5: 84.3
- Name: small_handtraj_plus
  In Collection: handtraj
  Config: configs/small/handtraj_plus.py
  Results:
  - Task: Temporal Grounding
    Dataset: SHREC 2021
    Metrics:
      R1@0.3: 94.2
      R1@0.5: 88.7
